/** A reason that the packages can't be built here, worded for whoever runs the build. */
export class PackagingError extends Error {}
