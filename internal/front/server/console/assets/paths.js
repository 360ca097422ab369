// @ts-check
// Shows paths. One is shortened only if it is under the very folder that the server named.
import { h } from "./dom.js";
import { personal, session } from "./session.js";
import { brief, line } from "./text.js";

const longest = 4096;

/** The last part of a workspace's path, or a tenant's whole name for it. @param {string} workspace */
export const shortName = (workspace) => workspace.slice(workspace.lastIndexOf("/") + 1) || workspace;

/** @param {string} workspace */
const folderOf = (workspace) => (personal ? workspace : `${session?.workspaces_dir}/${workspace}`);

/** @param {string} full @param {string} [own] The run's workspace. @returns {{workspace: string, within: string} | null} */
function locate(full, own) {
  if (personal) {
    const inside = own && `${full}/`.startsWith(`${own}/`) && !full.split("/").includes("..");
    return inside ? { workspace: own, within: full.slice(own.length + 1) } : null;
  }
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
  const full = workspace && !/^([/@]|[A-Za-z]:[\\/])/.test(value) ? `${folderOf(workspace)}/${value}` : value;
  const found = locate(full, workspace);
  if (!found || (workspace && found.workspace !== workspace)) {
    return h("span", { class: "path outside" }, h("code", {}, line(full, longest)), workspace && [" ", h("span", { class: "where" }, "outside the workspace")]);
  }
  const name = shortName(found.workspace);
  return h("code", { class: "path inside", title: brief(full, longest) },
    h("span", { class: "root" }, line(folderOf(found.workspace).slice(0, -name.length), longest)),
    h("span", { class: "workspace" }, line(name)),
    found.within ? line(`/${found.within}`, longest) : "/");
}
