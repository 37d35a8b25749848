"""The server's routes, and what clients may send to them. See docs/serving.md."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field, field_validator
from starlette.exceptions import HTTPException

from qa_jax.data.sources.examples import MAX_CONTEXT_CHARACTERS, MAX_QUESTION_CHARACTERS
from qa_jax.documents.answers import PassagePool
from qa_jax.documents.collection import Collection
from qa_jax.documents.database import IndexUnavailableError
from qa_jax.documents.index import Index
from qa_jax.documents.naming import as_read
from qa_jax.documents.passages import Passage
from qa_jax.errors import UserError
from qa_jax.inference.answers import Answer, Candidates, Pooled
from qa_jax.inference.pipelines import PipelineOptions, pipeline_result
from qa_jax.inference.reader import Reader, checked_threshold, compile_programs
from qa_jax.server.batching import Batcher
from qa_jax.server.documents import ServedDocuments, kept_current
from qa_jax.server.guards import Guard, Limits, WhileConnected, as_json, refusal

log = logging.getLogger(__name__)

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'; "
    "object-src blob:; frame-src blob:"  # A PDF that the page opens inherits this policy.
)
# A client is not told the cause of a fault of ours, since that may name the server's files.
_NO_INDEX = "the documents cannot be searched just now; the server's log says why"
_FAILED = "the server failed; its log says why"
_RARE_WORD = "qajaxhealth"
_MOST_REASONS = 100

QuestionText = Annotated[str, Field(pattern=r"\S", max_length=MAX_QUESTION_CHARACTERS)]
FilePattern = Annotated[str, Field(pattern=r"\S", max_length=1000)]
TopK = Annotated[int, Field(ge=1, le=100)]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    question: QuestionText
    context: str | None = None
    files: Annotated[list[FilePattern], Field(max_length=100)] | None = None
    top_k: TopK = 1
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    return_passages: bool = False

    @field_validator("files", mode="before")
    @classmethod
    def _one_or_several(cls, files: object) -> object:
        return [files] if isinstance(files, str) else files


class HubInputs(BaseModel):
    question: QuestionText
    context: str


class HubParameters(BaseModel):
    """The pipeline's options, but for the windows' sizes, since each is a compiled program."""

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
    batcher, served = Batcher(reader), None
    if collection and isinstance(index := collection.documents, Index):
        served = ServedDocuments(index, collection.passages, has_links=limits.has_links)

    @contextlib.asynccontextmanager
    async def life(_: FastAPI) -> AsyncIterator[None]:
        with kept_current(collection.refresh) if collection else contextlib.nullcontext():
            yield
        batcher.close()

    app = FastAPI(docs_url=None, redoc_url=None, lifespan=life)
    app.add_middleware(WhileConnected, seconds=limits.most_seconds)
    app.add_middleware(Guard, limits=limits)  # The last to be added sees a request first.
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

    async def search(question: str, files: Sequence[str] | None = None) -> list[Passage]:
        if not served:
            raise UserError("this server has no documents, so send a context")
        return await asyncio.to_thread(served.search, question, files)

    def linked(found: dict[str, Any]) -> dict[str, Any]:
        if not served or "file" not in found:
            return found
        return found | {"link": served.link(found["file"], found["page"])}

    async def read(question: str, texts: list[str]) -> list[Candidates]:
        if any(len(text) > MAX_CONTEXT_CHARACTERS for text in texts):
            raise UserError(f"the text is over the limit of {MAX_CONTEXT_CHARACTERS:,} characters")
        try:
            return await asyncio.wrap_future(batcher.submit(question, texts))
        except UserError as error:
            log.error("Cannot answer: %s", error)
            raise HTTPException(500, _FAILED) from error

    @app.post("/answer")
    async def answer(asked: Question) -> Response:
        passages: list[Passage] = []
        ranked: Iterator[Answer]
        level = usual_threshold if asked.threshold is None else asked.threshold
        with place_in_queue():
            if asked.context is None:
                passages = await search(asked.question, asked.files)
                pool = PassagePool(passages, level if asked.top_k == 1 else None)
                while texts := pool.next_to_read():
                    pool.add(await read(as_read(asked.question, passages), texts))
                ranked = pool.ranked()
            elif asked.files:
                raise UserError("files limits a search of the documents, so send no context")
            else:
                ranked = Pooled({None: (await read(asked.question, [asked.context]))[0]}).ranked()
        best = itertools.islice(ranked, asked.top_k)
        answers = [linked(one.to_dict()) for one in best if one.no_answer_probability <= level]
        reply: dict[str, Any] = {"answers": answers}
        if asked.return_passages:
            reply["passages"] = [linked(_described(passage)) for passage in passages]
            if served and asked.context is None and not answers:
                unread = await asyncio.to_thread(served.unread, asked.files)
                reply["unread"] = {"count": len(unread), "reasons": unread[:_MOST_REASONS]}
        return as_json(reply)

    @app.get("/documents/{file:path}")
    def document(file: str) -> Response:
        if not served:
            raise HTTPException(404, "this server has no documents")
        return served.response(file)

    @app.post("/")
    async def answer_as_the_hub_does(asked: HubRequest) -> Response:
        with place_in_queue():
            (found,) = await read(asked.inputs.question, [asked.inputs.context])
        options = PipelineOptions().updated(dict(asked.parameters or {}))
        return as_json(pipeline_result(reader, found, options))

    @app.get("/health")
    async def health() -> Response:
        try:
            if served:
                await search(_RARE_WORD)
        except IndexUnavailableError as error:
            log.error("Unhealthy: %s", error)
            return as_json({"status": "unavailable", "documents": True, "error": _NO_INDEX}, 503)
        return as_json({"status": "ok", "documents": served is not None})

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        markup = Path(__file__).with_name("page.html").read_text("utf-8")
        return HTMLResponse(markup, headers={"Content-Security-Policy": _POLICY})

    return app


def _described(passage: Passage) -> dict[str, Any]:
    plain = {field: getattr(passage, field) for field in ("text", "file", "page", "heading")}
    return plain | {"rows": [row.to_dict() for row in passage.rows]}


def _explain_refusals(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        place = ".".join(part for part in first["loc"][1:] if isinstance(part, str)) or "the body"
        is_blank = first["type"] == "string_pattern_mismatch"
        return refusal(422, f"{ascii(place)[1:-1]}: {'it is blank' if is_blank else first['msg']}")

    @app.exception_handler(UserError)
    async def refused(_: Request, error: UserError) -> Response:
        return refusal(400, str(error))

    @app.exception_handler(IndexUnavailableError)
    async def unavailable(_: Request, error: IndexUnavailableError) -> Response:
        log.error("Cannot search: %s", error)
        return refusal(503, _NO_INDEX)

    @app.exception_handler(HTTPException)
    async def declined(_: Request, error: HTTPException) -> Response:
        if error.status_code == 400:  # FastAPI's, for JSON that is not UTF-8 or is nested too deep.
            return refusal(422, "the body: it cannot be read as JSON in UTF-8")
        return refusal(error.status_code, error.detail, **(error.headers or {}))

    @app.exception_handler(Exception)
    async def failed(_: Request, error: Exception) -> Response:  # uvicorn then logs it.
        return refusal(500, _FAILED)
