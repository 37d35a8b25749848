"""The windows, features and buckets that turn a corpus into padded batches."""
