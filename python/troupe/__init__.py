"""MPI for arrays and actors."""
