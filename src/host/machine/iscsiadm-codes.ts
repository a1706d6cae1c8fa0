// How a call of iscsiadm can end.

/** iscsid gives up on a logout after 15 s. */
export const ISCSIADM_MS = 20_000;
/** It was killed at that limit. This is timeout(1)'s code, which iscsiadm does not use. */
export const ISCSIADM_LATE = 124;
/** No such session, and no such record. */
export const ALREADY_GONE = [2, 21];
/** The connection failed, it timed out, a PDU timed out, and the session is not connected. */
export const TARGET_UNREACHABLE = [4, 8, 11, 32];
/** iscsid is not running. */
export const NO_ISCSID = 20;
/** Any other fault. */
export const ISCSIADM_FAILED = 1;
