"""Serve a reader over HTTP, with a page to ask it from."""

import argparse
import os

from qa_jax.cli.arguments import (
    add_checkpoints_or_default,
    add_search,
    add_settings,
    add_threshold,
    load_collection,
    load_reader,
)
from qa_jax.errors import UserError, needing_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoints_or_default(parser)
    parser.add_argument(
        "documents",
        nargs="*",
        default=[],
        metavar="PATH",
        help="files, folders or an index, to search when a request brings no context",
    )
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="(default: 127.0.0.1; any but loopback needs an API key)",
    )
    parser.add_argument(
        "--port", type=int, default=8000, help="(default: 8000; 0 for any free one)"
    )
    parser.add_argument(
        "--api-key",
        default=os.environ.get("QA_JAX_API_KEY"),
        help="what clients must send as a bearer token (default: $QA_JAX_API_KEY)",
    )
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="another name that clients may reach the server by; repeatable",
    )
    parser.add_argument(
        "--no-links", action="store_true", help="give clients passages, but not whole files"
    )
    parser.add_argument(
        "--max-queue", type=int, default=64, metavar="N", help="requests waiting (default: 64)"
    )
    parser.add_argument(
        "--max-kilobytes", type=int, default=256, metavar="N", help="in a request (default: 256)"
    )
    parser.add_argument(
        "--client-timeout",
        type=float,
        default=10,
        metavar="SECONDS",
        help="for a client to send its request, or to take the reply (default: 10)",
    )
    add_search(parser)
    add_settings(parser)
    add_threshold(parser)


def run(options: argparse.Namespace) -> None:
    if min(options.max_queue, options.max_kilobytes) < 1:
        raise UserError("--max-queue and --max-kilobytes must be at least 1")
    if not options.client_timeout > 0:
        raise UserError("--client-timeout must be above 0")
    if options.api_key and options.api_key.isspace():
        raise UserError("the API key is only white space")
    with needing_extra("serve", "serving"):
        from qa_jax.server.guards import Limits
        from qa_jax.server.listening import bind, serve_until_stopped

    limits = Limits(
        api_key=options.api_key and options.api_key.strip(),  # HTTP trims what clients send.
        host_names=options.allow_host,
        most_bytes=1000 * options.max_kilobytes,
        most_waiting=options.max_queue,
        most_seconds=options.client_timeout,
        has_links=not options.no_links,
    )
    with bind(options.host, options.port, limits) as listener:
        if options.documents:
            collection = load_collection(options, options.documents, options.set)
            reader = collection.reader
        else:
            collection, reader = None, load_reader(options, options.set)
        from qa_jax.server.app import make_app

        app = make_app(reader, collection, limits, options.threshold)
        serve_until_stopped(app, listener, limits)
