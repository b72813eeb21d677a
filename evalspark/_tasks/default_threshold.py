"""The default threshold of 0.5 is for probabilities. It would cut percentages or margins at an arbitrary place."""

from collections.abc import Iterator

from evalspark._core.errors import listing
from evalspark._core.notes import Note, NoteKind
from evalspark._tasks.evidence import Evidence
from evalspark._tasks.task import Options

_REMEDY = "threshold, such as 50 for percentages or 0 for margins"
NO_THRESHOLD = f"the scores are not probabilities, so this needs a {_REMEDY}"
# Margins may all be close to zero, but then about half of them are negative.
_MANY = 0.25


def lacks_threshold(e: Evidence, options: Options) -> bool:
    """Whether the model's scores lie clearly outside 0 to 1, and nothing says where to cut them."""
    facts = e.found.first.facts
    are_many = facts.not_probabilities[e.model] > _MANY * facts.kept_rows
    return options.models[e.model].uses_default_threshold and bool(facts.far_from_probabilities[e.model] or are_many)


def about_threshold(e: Evidence, options: Options) -> Iterator[Note]:
    model = options.models[e.model]
    if lacks_threshold(e, options):
        found = f"are not probabilities, so the metrics that need a threshold are undefined. Set {_REMEDY}"
    elif model.uses_default_threshold and e.found.first.facts.not_probabilities[e.model]:
        found = "reach a little outside 0 to 1, and are cut at the default threshold of 0.5. Set threshold to move it"
    else:
        return
    yield Note(NoteKind.DEFAULT_THRESHOLD, f"The scores in {listing(model.scores, 3)} {found}.")
