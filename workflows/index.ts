export * from './delete/workflow.ts';
export * from './detach/workflow.ts';
export * from './rollback/workflow.ts';
