/* The example's two tanks, behind FMI 3.0. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { PUMP, UPPER, LOWER, UPPER_START, LOWER_START, TIME, VARIABLES };

void *fmi3InstantiateCoSimulation(void) { return calloc(VARIABLES, sizeof(double)); }
void fmi3FreeInstance(double *x) { free(x); }
int fmi3Reset(double *x) { return !memset(x, 0, VARIABLES * sizeof(double)); }
int fmi3EnterInitializationMode(void) { return 0; }

int fmi3ExitInitializationMode(double *x) {
    x[UPPER] = x[UPPER_START];
    x[LOWER] = x[LOWER_START];
    return 0;
}

int fmi3GetFloat64(double *x, const uint32_t *references, size_t count, double *values) {
    for (size_t i = 0; i < count; i++) values[i] = x[references[i]];
    return 0;
}

int fmi3SetFloat64(double *x, const uint32_t *references, size_t count, const double *values) {
    for (size_t i = 0; i < count; i++) {
        if (references[i] == UPPER || references[i] == LOWER) return 3;
        x[references[i]] = values[i];
    }
    return 0;
}

int fmi3DoStep(double *x, double time, double seconds) {
    for (int i = 0; i < 100; i++) {
        double between = 0.02 * sqrt(x[UPPER]), out = 0.02 * sqrt(x[LOWER]);
        x[UPPER] += seconds / 100 * (0.03 * x[PUMP] - between);
        x[LOWER] += seconds / 100 * (between - out);
    }
    return 0;
}
