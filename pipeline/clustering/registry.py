"""Every clusterer, by the name that --algorithm takes. None is imported until it is used."""

from typing import NamedTuple


class Algorithm(NamedTuple):
    clusterer: str  # module:Class
    # The options that it honours, besides --clusters, --seed and --freeze. Others are refused.
    options: tuple[str, ...] = ()
    clusters: int | None = None  # where --clusters may be left out
    # A result depends on its key's earlier samples, so `learn` is called under --freeze too.
    is_sequential: bool = False


_COMPETITIVE = "pipeline.clustering.competitive.clusterer:CompetitiveClusterer"
_USUAL = ("--scope key", "--max-keys", "--key-ttl", "--scale standard", "--paper")
_RULE = (*_USUAL, "--scale unit", "--learning-rate", "--half-life")

ALGORITHMS = {
    # Each of these has the file of its name in rules/.
    "vq": Algorithm(_COMPETITIVE, _RULE),
    "rgcl": Algorithm(_COMPETITIVE, _RULE),
    "srgcl": Algorithm(_COMPETITIVE, _RULE),
    "prcl": Algorithm(_COMPETITIVE, (*_RULE, "--track key")),
    "recurrent": Algorithm(
        "pipeline.clustering.recurrent.clusterer:RecurrentClusterer",
        (*_USUAL, "--leak", "--learn-steps"),
        clusters=32,
        is_sequential=True,
    ),
}
