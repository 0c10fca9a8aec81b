// All that the page shows is named in the address after #, so that any view can be linked to.

export function here() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { path: path || "/", params: Object.fromEntries(new URLSearchParams(query)) };
}

export function withQuery(path, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value !== undefined)).toString();
  return query ? `${path}?${query}` : path;
}

export const link = (path, params) => `#${withQuery(path, params)}`;

// changed links to this view with some parameters replaced; undefined removes one.
export const changed = (params) => link(here().path, { ...here().params, ...params });

export const jobLink = (job) => link(`/jobs/${job}`);
export const taskLink = (job, task) => link(`/jobs/${job}/tasks/${task}`);
export const hostLink = (host) => link("/executors", { host });
