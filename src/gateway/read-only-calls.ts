// What a read-only certificate may do: see all the work in unmoor's namespace.
import { openPageToken, sealPageToken } from './history-pages.ts';
import { type AllowedCalls, allow, type Rule } from './rules.ts';

const asAsked: Rule = { request: (fields) => fields };
const listing: Rule = { ...asAsked, spends: 'listings' };
const aboutTheServer: Rule = { global: true, request: () => ({}) };

const history: Rule = {
  request: (fields, caller) => ({ ...fields, nextPageToken: openPageToken(fields, caller) }),
  reply: sealPageToken,
};

export const READ_ONLY_CALLS: AllowedCalls = allow({
  workflow: {
    GetSystemInfo: aboutTheServer,
    GetClusterInfo: aboutTheServer,
    // Its `id` could name another namespace.
    DescribeNamespace: { request: () => ({}) },
    DescribeTaskQueue: asAsked,
    DescribeWorkflowExecution: asAsked,
    QueryWorkflow: asAsked,
    GetWorkflowExecutionHistory: history,
    GetWorkflowExecutionHistoryReverse: history,
    ListWorkflowExecutions: listing,
    CountWorkflowExecutions: listing,
  },
  operator: { ListSearchAttributes: asAsked },
});
