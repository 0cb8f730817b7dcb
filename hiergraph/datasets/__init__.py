"""Tables in and out: the file reader and writer, the SBA loan file, and simulated loans."""

from hiergraph.core.names import match_column
from hiergraph.datasets.sba import load_sba
from hiergraph.datasets.simulation import SimulatedLoans, simulate_loans
from hiergraph.io.reading import TableFile, read_table
from hiergraph.io.titles import read_titles
from hiergraph.io.writing import write_table

__all__ = [
    "SimulatedLoans",
    "TableFile",
    "load_sba",
    "match_column",
    "read_table",
    "read_titles",
    "simulate_loans",
    "write_table",
]
