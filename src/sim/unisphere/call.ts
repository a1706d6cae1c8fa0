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
