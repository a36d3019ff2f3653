import pytest

from pipeline.clustering.settings import ModelSettings
from pipeline.errors import UsageError


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"clusters": None}, "--clusters K"),
        ({"clusters": 0}, "--clusters is 0"),
        ({"clusters": 10**6}, "4,096"),
        ({"clusters": 2.5}, "whole number"),
        ({"scope": "global"}, "shared, key"),
        ({"learning_rate": "fast"}, "cannot be read"),
        ({"algorithm": "recurrent", "leak": float("nan")}, "--leak is nan"),
        ({"scope": "key", "key_ttl": 0}, "--key-ttl is 0"),
        ({"key_ttl": 60}, "nothing to drop"),
        ({"track": "key"}, "--track key does not apply"),
        ({"learn_steps": 9}, "--learn-steps does not apply"),
        ({"algorithm": "recurrent", "half_life": 9}, "--half-life does not apply"),
        ({"paper": True, "half_life": 9}, "no half-life"),
    ],
)
def test_wrong_options_are_refused_by_name(options, cause):
    with pytest.raises(UsageError, match=cause):
        ModelSettings(**{"clusters": 3} | options)
