// @ts-check
// Shows paths. One is shortened only if it is under the very folder that the server named at sign-in.
import { h } from "./dom.js";
import { session } from "./session.js";
import { brief, line } from "./text.js";

const longest = 4096;

/** @param {string} full @returns {{workspace: string, within: string} | null} */
function locate(full) {
  const root = session?.workspaces_dir;
  if (!root || !full.startsWith(`${root}/`)) return null;
  const [workspace, ...steps] = full.slice(root.length + 1).split("/");
  if (!/^[a-z0-9][a-z0-9._-]{0,63}$/.test(workspace) || steps.includes("..")) return null;
  return { workspace, within: steps.join("/") };
}

/**
 * A path in the workspace starts with a tag, which no file's name can imitate. Any other is shown whole.
 * @param {string} value It is absolute, or starts at the workspace.
 * @param {string} [workspace] Without one, any of the tenant's counts, and no path is called outside.
 */
export function path(value, workspace) {
  const full = workspace && !/^([/@]|[A-Za-z]:[\\/])/.test(value) ? `${session?.workspaces_dir}/${workspace}/${value}` : value;
  const found = locate(full);
  if (!found || (workspace && found.workspace !== workspace)) {
    return h("span", { class: "path outside" }, h("code", {}, line(full, longest)), workspace && [" ", h("span", { class: "where" }, "outside the workspace")]);
  }
  return h("code", { class: "path inside", title: brief(full, longest) },
    h("span", { class: "root" }, line(`${session?.workspaces_dir}/`)),
    h("span", { class: "workspace" }, found.workspace),
    found.within ? line(`/${found.within}`, longest) : "/");
}
