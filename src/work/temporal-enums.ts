// The values of Temporal's and gRPC's wire enums that unmoor uses. The SDK does not export them, and
// @temporalio/proto and @grpc/grpc-js, which do, are slow to load.

export const GRPC_STATUS = {
  cancelled: 1,
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  permissionDenied: 7,
  resourceExhausted: 8,
  unimplemented: 12,
  internal: 13,
  unavailable: 14,
  unauthenticated: 16,
} as const;

export const TASK_QUEUE_TYPE = { workflow: 1, activity: 2 } as const;

export const ID_REUSE_POLICY = { allowDuplicate: 1 } as const;

export const ID_CONFLICT_POLICY = { fail: 1, useExisting: 2 } as const;

export const DESCRIBE_TASK_QUEUE_MODE = { enhanced: 1 } as const;

export const PENDING_WORKFLOW_TASK_STATE = { scheduled: 1 } as const;

export const PENDING_ACTIVITY_STATE = { started: 2 } as const;

/** The types of search attribute: each one's value in the API, and its name on the `temporal` command line. */
export const INDEXED_VALUE_TYPE = {
  KEYWORD: { value: 2, cliName: 'Keyword' },
  KEYWORD_LIST: { value: 7, cliName: 'KeywordList' },
} as const;
