"""What clients may send. See docs/serving.md."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

from qa_jax.data.sources.examples import MAX_QUESTION_CHARACTERS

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
    """The windows' sizes are the server's to choose, since each is a compiled program."""

    top_k: TopK | None = None
    max_answer_len: Annotated[int, Field(ge=1)] | None = None
    handle_impossible_answer: bool | None = None
    align_to_words: bool | None = None


class HubRequest(BaseModel):
    inputs: HubInputs
    parameters: HubParameters | None = None
