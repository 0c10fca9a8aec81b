// Fetches from the driver, and remembers the latest answers for when it cannot be reached.

import { withQuery } from "./place.js";

const usualPatience = 15_000;
const rememberedAnswers = 80;

// Refusal is an answer that says no, as opposed to no answer.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// Each value is {body, at}. The oldest comes first.
const answers = new Map();

export const route = (path, params) => withQuery(`api/v1/${path}`, params);

export async function get(path, params, patience = usualPatience) {
  const address = route(path, params);
  const response = await fetch(address, { signal: AbortSignal.timeout(patience) });
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body.error);
  answers.delete(address);
  answers.set(address, { body, at: Date.now() });
  if (answers.size > rememberedAnswers) answers.delete(answers.keys().next().value);
  return body;
}

// recall runs a page's load on remembered answers. It gives {data, at}, or nothing if one is missing.
export async function recall(load) {
  let at = Date.now();
  const remembered = async (path, params) => {
    const answer = answers.get(route(path, params));
    if (!answer) throw new Refusal(404, "not remembered");
    at = Math.min(at, answer.at);
    return answer.body;
  };
  try {
    const data = await load(remembered);
    return { data, at };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
}

export const forget = () => answers.clear();
