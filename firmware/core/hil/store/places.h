/* The fixed offsets in the data partition. docs/reference/checkpoints.md has the whole format. */
#ifndef HIL_PLACES_H
#define HIL_PLACES_H

#define HIL_STORE_MANIFEST_AT 0u /* two copies, one after the other */
#define HIL_STORE_EXPORTED_AT 512u
#define HIL_STORE_DIVERGED_AT 516u
#define HIL_STORE_LIMITS_AT 520u /* a record, and then the two marks of its verdict */
#define HIL_STORE_MISSED_AT 776u
#define HIL_STORE_LEARNED_AT 780u
#define HIL_STORE_JUDGED_AT 784u /* a mark for each bound of the limits */
#define HIL_STORE_HEADER_CRC_AT 1020u
#define HIL_STORE_HEADER_AT 1024u    /* a spare copy of the dataset's header */
#define HIL_STORE_TEACHING_AT 2048u  /* two copies of the teaching area's record */
#define HIL_STORE_GUARD_AT 2560u     /* bits that say whether the teaching area is guarded */
#define HIL_STORE_CRASHES_AT 4096u   /* a sector of its own, since it is erased by itself */
#define HIL_STORE_DISCARDED_AT 4352u /* outside the manifest's sector, to outlive a torn erase */
#define HIL_STORE_DATASET_AT 8192u
/* An endless job has no dataset. Its journal lies here, up to the end of the first block. */
#define HIL_STORE_JOURNAL_AT HIL_STORE_DATASET_AT

#endif
