"""A batched MuJoCo step, written over lanes and compiled for the machine at hand."""
