/* part: passed */
/* Define ${PREFIX}_ALL_FLOAT before including this file, and it uses float in place of double. */
#ifdef ${PREFIX}_ALL_FLOAT
typedef float ${prefix}_wide_t;
/* So that a caller which expects double fails to link. */
#define ${prefix}_act ${prefix}_act_all_float
#define ${prefix}_status ${prefix}_status_all_float
#define ${prefix}_limit ${prefix}_limit_all_float
#else
typedef double ${prefix}_wide_t;
#endif

/* part: failed */
#if defined(${PREFIX}_ALL_FLOAT) || (defined(__SIZEOF_DOUBLE__) && __SIZEOF_DOUBLE__ < 8)
#error "This policy needs a 64-bit double: in float it gives other actions."
#endif
typedef double ${prefix}_wide_t;

/* part: unchecked */
#ifdef ${PREFIX}_ALL_FLOAT
#error "This policy is not checked in float. Export it on a machine with a C compiler."
#endif
typedef double ${prefix}_wide_t;
