"""A program's instructions. Each has an output, and up to four operands a to d."""

# For each element. MULTIPLY_ADD is a · b + c; IF_LESS is c where a < b, and else d.
MULTIPLY_ADD, IF_LESS, IF_AT_MOST, DIVIDE, MAXIMUM, FLOOR, SQRT, LERP = range(8)
EXP, LOG, TANH, SIGMOID, ERF, SIN = range(8, 14)
RELU, ELU, ELU_BACKWARD = range(14, 17)  # the first two are of a · b + c
# Along a's second axis. SUM adds up a · b. NORM standardises, and then gives 1/σ; b is its ε.
SUM, LARGEST, NORM, NORM_BACKWARD, LINEAR = range(17, 22)
# Over the samples of the batch.
BATCH_SUM, WEIGHT_GRADIENT = range(22, 24)
# LOAD and STORE move numbers between memory and a panel's rows.
LOAD, STORE, DRAW, ADAM = range(24, 28)

LAST_ELEMENTWISE = ELU_BACKWARD
# An operand lies at a fixed address, or in a thread's scratch memory, or in the rows of a panel.
FIXED, SCRATCH, ROWS = range(3)
