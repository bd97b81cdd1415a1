"""A program's instructions. Each has an output, and up to four operands a to d."""

# For each element. MULTIPLY_ADD is a · b + c; IF_LESS is c where a < b, and else d.
MULTIPLY_ADD, IF_LESS, IF_AT_MOST, DIVIDE, MAXIMUM, FLOOR, SQRT, LERP = range(8)
EXP, LOG, TANH, SIGMOID, ERF, SIN = range(8, 14)
# RELU and ELU are of a · b + c. A backward instruction's a is the incoming gradient.
RELU, ELU, ELU_BACKWARD, HARDSWISH, HARDSWISH_BACKWARD = range(14, 19)
# Along a's second axis. SUM adds up a · b. NORM standardises, and then gives 1/σ; b is its ε.
SUM, LARGEST, NORM, NORM_BACKWARD, LINEAR = range(19, 24)
# Over the samples of the batch.
BATCH_SUM, WEIGHT_GRADIENT = range(24, 26)
# LOAD and STORE move numbers between memory and a panel's rows.
LOAD, STORE, DRAW, ADAM = range(26, 30)

LAST_ELEMENTWISE = HARDSWISH_BACKWARD
# An operand lies at a fixed address, or in a thread's scratch memory, or in the rows of a panel.
FIXED, SCRATCH, ROWS = range(3)
