/* part: comment */
*
 * Its guard holds at every call:$rules
 * Where a rule asks for the fallback, ${prefix}_act returns ${PREFIX}_FALLBACK and writes nothing.
 * ${prefix}_limit holds any other controller's action to the rules' limits, in place. It returns
 * 1, and changes nothing, if the observation or the action is not valid.

/* part: declaration */
int ${prefix}_limit(const ${prefix}_observation_t *observation, ${prefix}_action_t *action);

/* part: functions */
static int apply_guard(const ${prefix}_observation_t *observation, ${prefix}_action_t *action)
{
$guard_body
}

int ${prefix}_limit(const ${prefix}_observation_t *observation, ${prefix}_action_t *action)
{
$limit_body
}
