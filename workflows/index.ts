export * from './audit/hosts.ts';
export * from './delete/workflow.ts';
export * from './detach/dry-run.ts';
export * from './detach/workflow.ts';
export * from './rollback/workflow.ts';
