"""A corpus to padded batches: windows, features and buckets."""
