"""Made-up groups, and short ways to run an engine over them."""

import numpy as np
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans

from pipeline.clustering.saved import SavedModel
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.records import Batch

RULES = ["vq", "rgcl", "srgcl", "prcl"]


def centres_apart(rng, count, width, gap=8.0):
    """Random centres, the closest two of which are `gap` apart."""
    centres = max(rng.uniform(size=(30, count, width)), key=lambda c: pdist(c).min())
    return centres * gap / pdist(centres).min()


def draw(rng, centres, count):
    """Samples with unit noise around the centres, and the group of each."""
    groups = rng.integers(len(centres), size=count)
    return centres[groups] + rng.normal(size=(count, centres.shape[1])), groups


def make(width, start=(), shared=False, **settings):
    saved = SavedModel(features=[], models=list(start))
    return Engine(ModelSettings(**settings), width, start=saved, shared=shared)


def feed(engine, samples, keys=None, beliefs=False):
    return engine.process(Batch(np.ascontiguousarray(samples, float), keys), beliefs=beliefs)


def learned(samples, **settings):
    engine = make(samples.shape[1], **settings)
    return engine, feed(engine, samples)


def models(engine):
    return engine.export([]).models


def centroids(engine):
    return np.array(models(engine)[0].centroids)


def ids(engine, samples):
    return engine.assign(Batch(np.array(samples, float))).clusters


def cost(samples, centres):
    return cdist(samples, centres, "sqeuclidean").min(axis=1).sum()


def offline_cost(samples, clusters):
    return KMeans(clusters, n_init=10, random_state=0).fit(samples).inertia_


def same_groups(found, truth):
    """Whether ids and true groups pair off one to one, in 99% of the samples."""
    table = np.zeros((truth.max() + 1, found.max() + 1))
    np.add.at(table, (truth, found), 1)
    one_each = len(set(table.argmax(axis=1))) == len(table)
    return one_each and table.max(axis=1).sum() >= 0.99 * len(truth)
