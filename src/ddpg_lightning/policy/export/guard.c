/* part: comment */
*
 * Its guard holds at every call:$rules
 * For a fallback, ${prefix}_act returns ${PREFIX}_FALLBACK and writes no action. Play your own
 * controller then, through ${prefix}_limit, which holds any action to these limits in place. That
 * returns 1, and changes nothing, if the observation or the action is not valid.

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
