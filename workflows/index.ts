export * from './delete-vmax-volume.ts';
export * from './detach-instance.ts';
export * from './rollback-instance.ts';
