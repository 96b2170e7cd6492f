"""What the preset tried, and what it kept."""

from woodlot.model.info import Trial
from woodlot.report.figures import Figures
from woodlot.report.topic import Listing, Topic
from woodlot.report.wording import number, series
from woodlot.tables.cells import count_of

_SETTINGS = {
    "max_features": "features per split {}",
    "min_samples_leaf": "smallest leaf {}",
    "splitter": "{} cuts",
    "corrects": "corrects the {}",
}


def trials(figures: Figures) -> Topic | None:
    tried, is_blend = figures.info.trials, figures.info.preset == "best"
    chosen = [trial for trial in tried if trial.chosen]
    if not chosen:
        return None
    if is_blend:
        parts = [trial.part for trial in chosen]
        counts = [count_of(parts.count(part), part) for part in dict.fromkeys(parts)]
        finding = (
            f"The model is a weighted sum of {series(counts)}. "
            "The map, the outlier scores and the drawings of trees come from its main forest; all else is the blend's."
        )
    else:
        finding = f"Of {count_of(len(tried), 'candidate')}, the model is the {_describe(chosen[0])}."
    if figures.model.ensemble.blend.calibration is not None:
        finding += " Its outputs are then calibrated on rows that the trees did not see."
    rows = [(_describe(each), "" if each.loss is None else number(each.loss, 4), _use(each)) for each in tried]
    loss = "RMSE" if figures.info.task == "regression" else "Brier score"
    return Topic(
        key="trials",
        title="What was tried",
        finding=finding,
        reading=(
            "A lower loss is better. A residual forest is scored together with what it corrects."
            if is_blend
            else "A lower loss is better, but the first candidate stays unless another clearly beats it. Trials are "
            "small and quick, so compare their losses with each other, and not with the error at the top."
        ),
        table=Listing(["Candidate", f"Loss ({loss})", "Weight" if is_blend else "Kept"], rows, n_text=1),
        layout="wide",
    )


def _describe(trial: Trial) -> str:
    settings = [_SETTINGS.get(name, name + "={}").format(value) for name, value in trial.params.items()]
    return f"{trial.part} ({', '.join(settings)})" if settings else trial.part


def _use(trial: Trial) -> str:
    if not trial.chosen:
        return ""
    return "yes" if trial.weight is None else number(trial.weight, 2)
