/* An FMI 2.0 co-simulation model: a pump fills one tank, which drains through a second. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fmi2Functions.h"

/* The value references of modelDescription.xml. */
enum { PUMP, UPPER, LOWER, UPPER_START, LOWER_START, VARIABLES };
#define SUBSTEPS 100

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *callbacks, fmi2Boolean visible,
                              fmi2Boolean logs) {
    return calloc(VARIABLES, sizeof(fmi2Real));
}

void fmi2FreeInstance(fmi2Component model) { free(model); }

fmi2Status fmi2Reset(fmi2Component model) {
    memset(model, 0, VARIABLES * sizeof(fmi2Real));
    return fmi2OK;
}

fmi2Status fmi2GetReal(fmi2Component model, const fmi2ValueReference references[], size_t count,
                       fmi2Real values[]) {
    for (size_t i = 0; i < count; i++) values[i] = ((fmi2Real *)model)[references[i]];
    return fmi2OK;
}

fmi2Status fmi2SetReal(fmi2Component model, const fmi2ValueReference references[], size_t count,
                       const fmi2Real values[]) {
    for (size_t i = 0; i < count; i++) {
        if (references[i] == UPPER || references[i] == LOWER) return fmi2Error; /* calculated */
        ((fmi2Real *)model)[references[i]] = values[i];
    }
    return fmi2OK;
}

/* Each outflow goes as the root of its level, by Torricelli's law. */
fmi2Status fmi2DoStep(fmi2Component model, fmi2Real time, fmi2Real seconds, fmi2Boolean is_final) {
    fmi2Real *x = model, dt = seconds / SUBSTEPS;
    for (int i = 0; i < SUBSTEPS; i++) {
        fmi2Real between = 0.02 * sqrt(x[UPPER]), out = 0.02 * sqrt(x[LOWER]);
        x[UPPER] = fmax(0, x[UPPER] + dt * (0.03 * x[PUMP] - between));
        x[LOWER] = fmax(0, x[LOWER] + dt * (between - out));
    }
    return fmi2OK;
}

fmi2Status fmi2SetupExperiment(fmi2Component model, fmi2Boolean has_tolerance, fmi2Real tolerance,
                               fmi2Real start, fmi2Boolean has_stop, fmi2Real stop) {
    return fmi2OK;
}

fmi2Status fmi2ExitInitializationMode(fmi2Component model) {
    fmi2Real *x = model;
    x[UPPER] = x[UPPER_START];
    x[LOWER] = x[LOWER_START];
    return fmi2OK;
}

fmi2Status fmi2EnterInitializationMode(fmi2Component model) { return fmi2OK; }
fmi2Status fmi2Terminate(fmi2Component model) { return fmi2OK; }
const char *fmi2GetVersion(void) { return fmi2Version; }
const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }
