"""The routes. See docs/documents.md."""

import asyncio
import contextlib
import itertools
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from qa_jax.data.sources.examples import MAX_QUESTION_CHARACTERS
from qa_jax.documents.collection import Collection, PassageAnswer
from qa_jax.errors import UserError
from qa_jax.inference.answers import Pooled
from qa_jax.inference.pipelines import PipelineOptions, pipeline_result
from qa_jax.inference.reader import Reader, checked_threshold, compile_programs
from qa_jax.server.batching import Batcher
from qa_jax.server.guards import Guard, Limits, refusal

log = logging.getLogger(__name__)

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'"
)
QuestionText = Annotated[str, Field(pattern=r"\S", max_length=MAX_QUESTION_CHARACTERS)]
TopK = Annotated[int, Field(ge=1, le=100)]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    question: QuestionText
    context: str | None = None
    top_k: TopK = 1
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None


class HubInputs(BaseModel):
    question: QuestionText
    context: str


class HubParameters(BaseModel):
    """The windows' sizes are the server's to choose, since each is a compiled program."""

    top_k: TopK | None = None
    max_answer_len: Annotated[int, Field(ge=1)] | None = None
    handle_impossible_answer: bool | None = None
    align_to_words: bool | None = None


class HubRequest(BaseModel):
    inputs: HubInputs
    parameters: HubParameters | None = None


def make_app(
    reader: Reader, collection: Collection | None, limits: Limits, threshold: float | None
) -> FastAPI:
    usual_threshold, waiting = checked_threshold(threshold, reader.threshold), 0
    log.info("Compiling the reader")
    compile_programs(reader)
    app, batcher = FastAPI(docs_url=None, redoc_url=None), Batcher(reader)
    app.add_middleware(Guard, limits=limits)
    _explain_refusals(app)

    @contextlib.contextmanager
    def place_in_queue() -> Iterator[None]:
        nonlocal waiting
        if waiting >= limits.most_waiting:
            raise HTTPException(503, "the server is busy; try again soon", {"Retry-After": "1"})
        waiting += 1
        try:
            yield
        finally:
            waiting -= 1

    @app.post("/answer")
    async def answer(asked: Question) -> Response:
        with place_in_queue():
            if asked.context is not None:
                passages, texts = None, [asked.context]
            elif collection:
                passages = await asyncio.to_thread(collection.search, asked.question)
                texts = [passage.text for passage in passages]
            else:
                raise UserError("this server has no documents, so send a context")
            found = await asyncio.wrap_future(batcher.submit(asked.question, texts))
        pooled = Pooled(dict(enumerate(found)) if passages is not None else {None: found[0]})
        level = usual_threshold if asked.threshold is None else asked.threshold
        answers = [
            PassageAnswer.of(one, passages) if passages else one
            for one in itertools.islice(pooled.ranked(), asked.top_k)
            if one.no_answer_probability <= level
        ]
        return _as_json({"answers": [one.to_dict() for one in answers]})

    @app.post("/")
    async def answer_as_the_hub_does(asked: HubRequest) -> Response:
        with place_in_queue():
            reading = batcher.submit(asked.inputs.question, [asked.inputs.context])
            (found,) = await asyncio.wrap_future(reading)
        options = PipelineOptions().updated(dict(asked.parameters or {}))
        return _as_json(pipeline_result(reader, found, options))

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "documents": collection is not None}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        markup = Path(__file__).with_name("page.html").read_text("utf-8")
        return HTMLResponse(markup, headers={"Content-Security-Policy": _POLICY})

    return app


def _explain_refusals(app: FastAPI) -> None:
    """Each as {"error": "one line"}, which is also what Hugging Face's client looks for."""

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        place = ".".join(part for part in first["loc"][1:] if isinstance(part, str)) or "the body"
        is_blank = first["type"] == "string_pattern_mismatch"
        return refusal(422, f"{ascii(place)[1:-1]}: {'it is blank' if is_blank else first['msg']}")

    @app.exception_handler(UserError)
    async def refused(_: Request, error: UserError) -> Response:
        return refusal(400, str(error))

    @app.exception_handler(HTTPException)
    async def declined(_: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, error.detail, **(error.headers or {}))


def _as_json(content: Any) -> Response:
    """In ASCII, since a client's text may hold a lone surrogate, which UTF-8 cannot."""
    return Response(json.dumps(content), media_type="application/json")
