// An OpenCode plugin that asks `work-package hook` before each edit.

import { spawnSync } from "node:child_process";

const EDITING_TOOLS = new Set(["edit", "multiedit", "write", "patch", "apply_patch"]);

/** @param {{ directory: string }} project */
export async function WorkPackage({ directory }) {
  return {
    /**
     * OpenCode shows the agent an error that is thrown here, and does not run the tool.
     * @param {{ tool: string }} call
     * @param {{ args: { filePath?: string, patchText?: string } }} input
     */
    async "tool.execute.before"({ tool }, { args }) {
      if (!EDITING_TOOLS.has(tool)) return;
      const payload = {
        cwd: directory,
        tool_name: tool,
        tool_input: { file_path: args.filePath, command: args.patchText },
      };
      const hook = spawnSync("work-package", ["hook"], { input: JSON.stringify(payload), encoding: "utf8" });
      if (hook.status !== 0) throw new Error(hook.stderr || `work-package hook failed: ${hook.error}`);
    },
  };
}
