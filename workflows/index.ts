export * from './audit/hosts.ts';
export * from './audit/repair.ts';
export * from './audit/workflow.ts';
export * from './delete/workflow.ts';
export * from './detach/dry-run.ts';
export * from './detach/workflow.ts';
export * from './finish/workflow.ts';
export * from './rollback/workflow.ts';
