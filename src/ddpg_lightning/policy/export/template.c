/* A controller for $env, exported by ddpg-lightning (format $version).
 * It is C99 and C++, includes nothing, links nothing and allocates nothing.
 *
 * ${prefix}_act writes the action and returns 0. If an observation is NaN, infinite or not one of
 * its options, or the network overflows, it returns 1 and writes nothing.$notes
 *
 * ${prefix}_status judges an observation, and changes nothing. ${PREFIX}_UNFAMILIAR says that it
 * is unlike those of training's good episodes, so that the action is a guess.$guard_comment
 *
 * The observation, in the environment's own units, with the range seen in training:
$observation_lines
 *
 * The action, likewise, with its limits:
$action_lines
 */

#define ${PREFIX}_OBSERVATION_SIZE $observation_size
#define ${PREFIX}_ACTION_SIZE $action_size
$macros

#define ${PREFIX}_OK 0
#define ${PREFIX}_INVALID 1
#define ${PREFIX}_FALLBACK 2
#define ${PREFIX}_UNFAMILIAR 3

${wide_type}typedef $observation_type ${prefix}_observation_t;
typedef $action_type ${prefix}_action_t;
$state_type
#ifdef __cplusplus
extern "C" {
#endif
int ${prefix}_act(${parameters});
int ${prefix}_status(const ${prefix}_observation_t *observation);$guard_declaration
#ifdef __cplusplus
}
#endif

/* To use this file as its own header, define ${PREFIX}_DECLARATIONS_ONLY before including it. */
#ifndef ${PREFIX}_DECLARATIONS_ONLY

$constants

$routines$guard_functions

int ${prefix}_status(const ${prefix}_observation_t *observation)
{
$status_body
}

int ${prefix}_act(${parameters})
{
$body
}

#endif
