"""Gamma matrices, gauge fields and their observables, the Dirac operator, and hadron correlators."""

from lattice.fields.gammas import GAMMA_NAMES, epsilon, gamma
from lattice.qcd.baryons import delta, nucleon
from lattice.qcd.bilinears import loops, mesons, three_point
from lattice.qcd.gauge import gauge_transform, random_gauge, random_transformation, unit_gauge
from lattice.qcd.observables import link_trace, plaquette, polyakov_loop
from lattice.qcd.smearing import Gaussian, ape_smear
from lattice.qcd.sources import momentum_source, point_source, sequential_source, wall_source, z2_source
from lattice.qcd.wilson import DiracOperator, Wilson

__all__ = [
    "GAMMA_NAMES",
    "DiracOperator",
    "Gaussian",
    "Wilson",
    "ape_smear",
    "delta",
    "epsilon",
    "gamma",
    "gauge_transform",
    "link_trace",
    "loops",
    "mesons",
    "momentum_source",
    "nucleon",
    "plaquette",
    "point_source",
    "polyakov_loop",
    "random_gauge",
    "random_transformation",
    "sequential_source",
    "three_point",
    "unit_gauge",
    "wall_source",
    "z2_source",
]
