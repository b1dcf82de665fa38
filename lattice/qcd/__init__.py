"""Gamma matrices, gauge fields and their observables, and hadron correlators, all written as expressions."""

from lattice.fields.gammas import GAMMA_NAMES, epsilon, gamma
from lattice.qcd.baryons import delta, nucleon
from lattice.qcd.bilinears import loops, mesons, three_point
from lattice.qcd.gauge import gauge_transform, random_gauge, random_transformation, unit_gauge
from lattice.qcd.observables import link_trace, plaquette, polyakov_loop

__all__ = [
    "GAMMA_NAMES",
    "delta",
    "epsilon",
    "gamma",
    "gauge_transform",
    "link_trace",
    "loops",
    "mesons",
    "nucleon",
    "plaquette",
    "polyakov_loop",
    "random_gauge",
    "random_transformation",
    "three_point",
    "unit_gauge",
]
