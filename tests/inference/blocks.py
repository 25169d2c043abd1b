"""The engine's own inputs, made from a generated truth."""

import numpy as np

from causal_pp.inference.counts import Counts
from causal_pp.inference.likelihood.block import Block, Layout, tied_families
from causal_pp.inference.likelihood.plan import plan_block
from causal_pp.inference.likelihood.simd.lanes import aligned_copy


def coded(truth, rows, rng, missing=0.0):
    frame = truth.sample(rows, rng)
    columns = {v: np.where(rng.random(rows) < missing, -1, frame[v]).astype(np.int16) for v in frame}
    return Counts(columns, {v: truth.size(v) for v in frame}, rng.integers(1, 4, rows).astype(float))


def layouts(truth, counts):
    sizes = {name: truth.size(name) for name in truth.hidden}
    for families in tied_families(truth.parents, counts.incomplete.union(truth.hidden)):
        layout = Layout(Block.gather(families, counts), sizes)
        yield layout, plan_block(layout.block, layout.sizes)


def true_parameters(truth, layout, dtype):
    return aligned_copy(np.concatenate([layout.compress(v, truth.tables[v][None]) for v in layout.spans]), dtype)
