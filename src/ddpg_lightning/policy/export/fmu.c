/* An FMI 2.0 co-simulation wrapper around policy.c, exported by ddpg-lightning. */
#if !defined(FMI2_OVERRIDE_FUNCTION_PREFIX) && !defined(DISABLE_PREFIX)
#define FMI2_FUNCTION_PREFIX ${prefix}_
#endif

#include <stdlib.h>
#include <string.h>

#include "fmi2Functions.h"
#include "policy.c"

#define HAS_MEMORY $has_memory
#define HAS_FALLBACK $has_fallback
#define ARE_WHOLE {$are_whole}

/* The value references of the Reals. */
#define OBSERVATIONS ${PREFIX}_OBSERVATION_SIZE
#define ACTIONS ${PREFIX}_ACTION_SIZE
#define FIRST_FALLBACK OBSERVATIONS
#define PERIOD (FIRST_FALLBACK + HAS_FALLBACK * ACTIONS)
#define FIRST_ACTION (PERIOD + 1)
#define REALS (FIRST_ACTION + ACTIONS)

/* Of a period, by which a sum of steps may miss its end. */
#define SLACK 1e-6

#if HAS_MEMORY
typedef ${prefix}_state_t Memory;
#define ACT(memory, observation, action) ${prefix}_act(memory, observation, action)
#else
typedef int Memory;
#define ACT(memory, observation, action) ((void)memory, ${prefix}_act(observation, action))
#endif

typedef struct {
    double reals[REALS], start, time, periods;
    int status, has_new_inputs;
    Memory memory;
    fmi2CallbackFunctions functions;
} Controller;

static const double starts[REALS] = {$starts};

static fmi2Status refuse(fmi2Component c, const char *problem)
{
    const fmi2CallbackFunctions *functions = &((Controller *)c)->functions;
    if (functions->logger)
        functions->logger(functions->componentEnvironment, "$prefix", fmi2Error, "error", problem);
    return fmi2Error;
}

/* Sets the outputs from the inputs. For one that is not valid, the actions stay as they were. */
static void decide(Controller *it, Memory *memory)
{
    ${prefix}_observation_t observation[OBSERVATIONS];
    ${prefix}_action_t action[ACTIONS];
    int i;
    for (i = 0; i < OBSERVATIONS; i++) observation[i] = (${prefix}_observation_t)it->reals[i];
    it->status = ACT(memory, observation, action);
    if (it->status == ${PREFIX}_INVALID) return;
#if HAS_FALLBACK
    if (it->status == ${PREFIX}_FALLBACK) {
        static const double low[] = ${PREFIX}_ACTION_LOW, high[] = ${PREFIX}_ACTION_HIGH;
        static const char is_whole[] = ARE_WHOLE;
        static const double one_and_two[] = {1, 2};
        const double *given = it->reals + FIRST_FALLBACK;
        it->status = ${PREFIX}_INVALID;
        if (has_nan_or_inf(given, ACTIONS, one_and_two, sizeof(double))) return;
        for (i = 0; i < ACTIONS; i++) {
            double x = given[i] < low[i] ? low[i] : given[i] > high[i] ? high[i] : given[i];
            if (is_whole[i]) x = (double)(long long)(x + (x < 0 ? -0.5 : 0.5));
            action[i] = (${prefix}_action_t)x;
        }
        ${prefix}_limit(observation, action);
    }
#endif
    it->status = ${prefix}_status(observation);
    for (i = 0; i < ACTIONS; i++) it->reals[FIRST_ACTION + i] = (double)action[i];
}

static int is_due(const Controller *it)
{
    return it->time >= it->start + (it->periods - SLACK) * it->reals[PERIOD] || !it->reals[PERIOD];
}

/* For a master that reads the outputs before it steps. Only a step moves the memory on. */
static Controller *answering(fmi2Component c)
{
    Controller *it = (Controller *)c;
    if (it->has_new_inputs && is_due(it)) {
        Memory memory = it->memory;
        decide(it, &memory);
        it->has_new_inputs = 0;
    }
    return it;
}

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real step, fmi2Boolean is_final)
{
    Controller *it = (Controller *)c;
    if (it->reals[PERIOD] && step > (1 + SLACK) * it->reals[PERIOD])
        return refuse(c, "The communication step is longer than the controller's period.");
    it->time = time;
    if (is_due(it)) {
        decide(it, &it->memory);
        it->periods += 1;
    }
    it->time = time + step;
    it->has_new_inputs = 0;
    return fmi2OK;
}

fmi2Status fmi2Reset(fmi2Component c)
{
    Controller *it = (Controller *)c;
    fmi2CallbackFunctions functions;
    memcpy(&functions, &it->functions, sizeof functions);
    memset(it, 0, sizeof *it);
    memcpy(&it->functions, &functions, sizeof functions);
    memcpy(it->reals, starts, sizeof starts);
    it->has_new_inputs = 1;
    return fmi2OK;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *functions, fmi2Boolean is_visible,
                              fmi2Boolean is_logging)
{
    Controller *it;
    if (type != fmi2CoSimulation || !guid || strcmp(guid, "$guid")) return NULL;
    if (!(it = (Controller *)calloc(1, sizeof *it))) return NULL;
    if (functions) memcpy(&it->functions, functions, sizeof *functions);
    fmi2Reset(it);
    return it;
}

fmi2Status fmi2SetupExperiment(fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance,
                               fmi2Real start, fmi2Boolean has_stop, fmi2Real stop)
{
    ((Controller *)c)->start = ((Controller *)c)->time = start;
    return fmi2OK;
}

#define REFERENCES fmi2Component c, const fmi2ValueReference references[], size_t count

fmi2Status fmi2SetReal(REFERENCES, const fmi2Real values[])
{
    Controller *it = (Controller *)c;
    size_t i;
    for (i = 0; i < count; i++) {
        if (references[i] > PERIOD) return refuse(c, "Only inputs and the period can be set.");
        if (references[i] == PERIOD && !(values[i] >= 0))
            return refuse(c, "The period must be 0 or more.");
        it->reals[references[i]] = values[i];
        it->has_new_inputs = 1;
    }
    return fmi2OK;
}

fmi2Status fmi2GetReal(REFERENCES, fmi2Real values[])
{
    size_t i;
    for (i = 0; i < count; i++) {
        if (references[i] >= REALS) return refuse(c, "There is no such variable.");
        values[i] = answering(c)->reals[references[i]];
    }
    return fmi2OK;
}

fmi2Status fmi2GetInteger(REFERENCES, fmi2Integer values[])
{
    size_t i;
    for (i = 0; i < count; i++) {
        if (references[i] != REALS) return refuse(c, "There is no such variable.");
        values[i] = answering(c)->status;
    }
    return fmi2OK;
}

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }
const char *fmi2GetVersion(void) { return fmi2Version; }
void fmi2FreeInstance(fmi2Component c) { free(c); }

#define NOTHING_TO_DO { return fmi2OK; }
#define NO_SUCH_VARIABLE { return count ? refuse(c, "There is no such variable.") : fmi2OK; }
#define UNSUPPORTED { return refuse(c, "This function is not supported."); }
#define NO_STATUS(type) (fmi2Component c, const fmi2StatusKind kind, type *value) { return fmi2Discard; }

fmi2Status fmi2SetDebugLogging(fmi2Component c, fmi2Boolean on, size_t n, const fmi2String kinds[]) NOTHING_TO_DO
fmi2Status fmi2EnterInitializationMode(fmi2Component c) NOTHING_TO_DO
fmi2Status fmi2ExitInitializationMode(fmi2Component c) NOTHING_TO_DO
fmi2Status fmi2Terminate(fmi2Component c) NOTHING_TO_DO
fmi2Status fmi2GetBoolean(REFERENCES, fmi2Boolean values[]) NO_SUCH_VARIABLE
fmi2Status fmi2GetString(REFERENCES, fmi2String values[]) NO_SUCH_VARIABLE
fmi2Status fmi2SetInteger(REFERENCES, const fmi2Integer values[]) NO_SUCH_VARIABLE
fmi2Status fmi2SetBoolean(REFERENCES, const fmi2Boolean values[]) NO_SUCH_VARIABLE
fmi2Status fmi2SetString(REFERENCES, const fmi2String values[]) NO_SUCH_VARIABLE
fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *state) UNSUPPORTED
fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate state) UNSUPPORTED
fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *state) UNSUPPORTED
fmi2Status fmi2SerializedFMUstateSize(fmi2Component c, fmi2FMUstate state, size_t *size) UNSUPPORTED
fmi2Status fmi2SerializeFMUstate(fmi2Component c, fmi2FMUstate state, fmi2Byte bytes[], size_t size) UNSUPPORTED
fmi2Status fmi2DeSerializeFMUstate(fmi2Component c, const fmi2Byte bytes[], size_t size, fmi2FMUstate *state) UNSUPPORTED
fmi2Status fmi2GetDirectionalDerivative(REFERENCES, const fmi2ValueReference known[], size_t n,
                                        const fmi2Real seed[], fmi2Real values[]) UNSUPPORTED
fmi2Status fmi2SetRealInputDerivatives(REFERENCES, const fmi2Integer order[], const fmi2Real values[]) UNSUPPORTED
fmi2Status fmi2GetRealOutputDerivatives(REFERENCES, const fmi2Integer order[], fmi2Real values[]) UNSUPPORTED
fmi2Status fmi2CancelStep(fmi2Component c) UNSUPPORTED
fmi2Status fmi2GetStatus NO_STATUS(fmi2Status)
fmi2Status fmi2GetRealStatus NO_STATUS(fmi2Real)
fmi2Status fmi2GetIntegerStatus NO_STATUS(fmi2Integer)
fmi2Status fmi2GetBooleanStatus NO_STATUS(fmi2Boolean)
fmi2Status fmi2GetStringStatus NO_STATUS(fmi2String)
