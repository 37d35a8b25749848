"""The loader of whatever `--checkpoint`, `train.init_from` and `Reader.load` may name."""

from pathlib import Path

from qa_jax.data.hub import did_you_mean, is_hub_name
from qa_jax.errors import UserError
from qa_jax.files import shipped_folder
from qa_jax.storage.export import is_export, load_export
from qa_jax.storage.run import Run
from qa_jax.storage.saved import SavedReader

PRETRAINED = shipped_folder("pretrained", in_wheel="pretrained")


def load_saved(path: str | Path) -> SavedReader:
    """Load a folder. A string, unlike a `Path`, may also name a shipped or published reader."""
    run, name = Run(path), str(path)
    if is_export(run.folder):
        return load_export(run.folder, name)
    is_name = isinstance(path, str) and not run.folder.exists()
    if is_name and name in (folder.name for folder in PRETRAINED.glob("*")):
        return load_export(PRETRAINED / name, name)
    is_published = not run.exists() and (run.folder / "config.json").is_file()
    if is_published or (is_name and is_hub_name(name)):
        from qa_jax.storage.published import load_published

        return load_published(name)
    if not run.folder.exists():
        raise UserError(f"{run.folder} does not exist{did_you_mean(name)}")
    return run.best_reader()
