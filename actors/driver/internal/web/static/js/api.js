import { withQuery } from "./place.js";

const patience = 15_000;

// Refusal is an answer that says no, as opposed to no answer.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const route = (path, params) => withQuery(`api/v1/${path}`, params);

export async function get(path, params) {
  const response = await fetch(route(path, params), { signal: AbortSignal.timeout(patience) });
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}
