import type { SimArray } from './array.ts';

export interface Call {
  array: SimArray;
  /** The path's parts that matched a `*`. */
  params: string[];
  query: URLSearchParams;
  body: unknown;
  /** Wraps rows in an iterator of this server. */
  iterate(rows: object[]): object;
}

/** Gives the reply's body, or nothing for a 204, or throws a Refusal. */
export type Route = (call: Call) => object | undefined;
