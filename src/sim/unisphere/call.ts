import { z } from 'zod';
import type { SimArray } from './array.ts';

export interface UnisphereCall {
  array: SimArray;
  /** The path's parts that matched a `*`. */
  params: string[];
  query: URLSearchParams;
  body: unknown;
  /** Wraps rows in an iterator of this server. */
  iterate(rows: object[]): object;
}

/** Gives the reply's body, or nothing for a 204, or throws a Refusal. */
export type UnisphereRoute = (call: UnisphereCall) => object | undefined;

/** By method and path. `{v}` is a supported API version, `{A}` the array's serial, and `*` any one part. */
export type UnisphereRoutes = Record<string, UnisphereRoute>;

export const SLO = '/{v}/sloprovisioning/symmetrix/{A}';

/** Cinder sends booleans as text. */
export const flag = z.union([z.boolean(), z.stringbool()]).default(false);

/** Unisphere leaves an empty list out. */
export const unlessEmpty = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

export const namesOf = (list: { name: string }[]): string[] => list.map(({ name }) => name);
