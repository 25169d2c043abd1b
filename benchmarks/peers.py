"""The same jobs in plain Pyro, pgmpy and pyAgrum. Each function prepares one, and returns it to be timed."""

import logging

import pandas as pd

LATENT_STATES = 4


def pyro_step(diagram, frame):
    """One step of `TraceEnum_ELBO`, with the latents enumerated and all rows in one plate."""
    import pyro
    import pyro.distributions as dist
    import torch
    from pyro.ops.indexing import Vindex

    parents = diagram.full_graph.parents
    shown = {name: torch.tensor(pd.factorize(frame[name])[0]) for name in diagram.observed}
    sizes = {name: int(shown[name].max()) + 1 if name in shown else LATENT_STATES for name in parents}
    starts = {name: torch.rand([sizes[v] for v in (*family, name)]).softmax(-1) for name, family in parents.items()}

    def model():
        tables = {name: pyro.param(f"{name} table", starts[name], dist.constraints.simplex) for name in parents}
        values = {}
        with pyro.plate("rows", len(frame)):
            for name, family in parents.items():
                row = Vindex(tables[name])[(*(values[parent] for parent in family), slice(None))]
                how = {} if name in shown else {"enumerate": "parallel"}
                values[name] = pyro.sample(name, dist.Categorical(row), obs=shown.get(name), infer=how)

    pyro.clear_param_store()
    elbo = pyro.infer.TraceEnum_ELBO(max_plate_nesting=1)
    return pyro.infer.SVI(model, lambda: None, pyro.optim.Adam({"lr": 0.05}), elbo).step


def _edges(diagram):
    return [(parent, name) for name, family in diagram.full_graph.parents.items() for parent in family]


def pgmpy_fit(diagram, frame):
    """One run of EM at one cardinality, with pgmpy's own stopping rule."""
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteEM

    logging.disable(logging.WARNING)
    network = DiscreteBayesianNetwork(_edges(diagram), latents=set(diagram.hidden))
    estimator = DiscreteEM(latent_card=dict.fromkeys(diagram.hidden, LATENT_STATES), seed=0, show_progress=False)
    return lambda: estimator.fit(network, frame)


def pyagrum_fit(diagram, frame):
    """One run of EM at one cardinality, until the log-likelihood changes by less than 1e-4 of itself."""
    import pyagrum as gum

    frame, network = frame.astype(str).assign(**dict.fromkeys(diagram.hidden, "?")), gum.BayesNet()
    for name in diagram.full_graph.parents:
        labels = map(str, range(LATENT_STATES)) if name in diagram.hidden else sorted(set(frame[name]))
        network.add(gum.LabelizedVariable(name, name, list(labels)))
    network.addArcs(_edges(diagram))
    network.generateCPTs()

    def run():
        learner = gum.BNLearner(frame, network, ["?"])
        learner.useEM(1e-4)
        learner.useSmoothingPrior(0.15)
        return learner.learnParameters(network)

    return run


def pgmpy_query(model, treatment, outcome):
    """P(outcome | do(treatment)) for every state of the treatment."""
    from pgmpy.inference import VariableElimination

    network = model.to_pgmpy()

    def run():
        engine = VariableElimination(network.do([treatment]))
        return [engine.query([outcome], {treatment: x}, show_progress=False) for x in model.states[treatment]]

    return run


def pyagrum_query(model, treatment, outcome):
    """The same effect, by lazy propagation on a truncated copy."""
    import pyagrum as gum

    network = gum.BayesNet()
    for name, size in model.core.network.sizes.items():
        network.add(gum.RangeVariable(name, name, 0, size - 1))
    network.addArcs(_edges(model.diagram))
    for name, parents in model.core.network.parents.items():
        family = [*parents, name]
        axes = [family.index(v) for v in network.cpt(name).names[::-1]]
        network.cpt(name)[:] = model.core.network.cpds[name].dense()[0].transpose(axes).copy()

    def run():
        cut = gum.BayesNet(network)
        for parent in cut.parents(treatment):
            cut.eraseArc(parent, cut.idFromName(treatment))
        cut.cpt(treatment).fillWith(1).normalize()
        return gum.LazyPropagation(cut).evidenceImpact(outcome, [treatment])

    return run


def pgmpy_sample(model, rows):
    from pgmpy.sampling import BayesianModelSampling

    sampler = BayesianModelSampling(model.to_pgmpy())
    return lambda: sampler.forward_sample(rows, seed=0, show_progress=False, n_jobs=1)


def pgmpy_log_prob(model, frame):
    """pgmpy scores one row at a time, so it gets only the first 20."""
    network, rows = model.to_pgmpy(), frame.head(20).to_dict("records")
    return lambda: [network.get_state_probability(row) for row in rows]
