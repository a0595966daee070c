"""NIST's nonlinear reference problems: the models, and a reader for their files."""

import re

import numpy as np


def rise(x, a, b):
    return a * (1 - np.exp(-b * x))


def cubics(x, a, b, c, d, e, f, g):
    return (a + x * (b + x * (c + x * d))) / (1 + x * (e + x * (f + x * g)))


MODELS = {
    "BoxBOD": rise,
    "Chwirut2": lambda x, a, b, c: np.exp(-a * x) / (b + c * x),
    "DanWood": lambda x, a, b: a * x**b,
    "Eckerle4": lambda x, a, b, c: a / b * np.exp(-0.5 * ((x - c) / b) ** 2),
    "Hahn1": cubics,
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "Misra1a": rise,
    "Rat42": lambda x, a, b, c: a / (1 + np.exp(b - c * x)),
    "Thurber": cubics,
}


def read(path):
    """Return x, y, the two starts, the certified values and their standard errors."""
    text = path.read_text()
    table = np.array([line.split() for line in re.findall(r"^ +b\d+ = (.*)", text, re.M)], float)
    y, x = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:]).T
    return x, y, *table.T
