// Written by `crystal setup`, which replaces any edit. It hands OpenCode's events to `crystal hook`.
import { execFile } from "node:child_process";

const [PROGRAM, ...ARGUMENTS] = ["crystal", "hook"];
const EDIT_TOOLS = ["edit", "multiedit", "write", "apply_patch"];

export const crystal = async ({ directory }) => {
  // Why a session needs the brief, or null once it has had it. A new one is not listed.
  const dueBriefs = new Map();
  const adviceByCall = new Map();

  // Whatever goes wrong, the answer is no advice.
  const ask = (name, session, fields) =>
    new Promise((resolve) => {
      const options = { timeout: 10_000, windowsHide: true };
      const child = execFile(PROGRAM, ARGUMENTS, options, (_error, reply) => {
        try {
          resolve(JSON.parse(reply).hookSpecificOutput.additionalContext);
        } catch {
          resolve("");
        }
      });
      const event = { hook_event_name: name, session_id: session, cwd: directory, ...fields };
      child.stdin?.on("error", () => {}).end(JSON.stringify(event));
    });

  return {
    event: async ({ event }) => {
      if (event.type === "session.compacted") dueBriefs.set(event.properties.sessionID, "compact");
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const prompt = typed.map((part) => part.text).join("\n");
      const source = dueBriefs.has(sessionID) ? dueBriefs.get(sessionID) : "startup";
      dueBriefs.set(sessionID, null);
      const brief = source && (await ask("SessionStart", sessionID, { source }));
      const matches = await ask("UserPromptSubmit", sessionID, { prompt });
      const text = [brief, matches].filter(Boolean).join("\n\n");
      if (text && parts.length) {
        // Parts are kept in the order of their ids. The user is not shown a synthetic one.
        const id = `${parts.at(-1).id}crystal`;
        parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
      }
    },

    // Advice is found while the old text is in the file, and can only be given with the result.
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (!EDIT_TOOLS.includes(tool)) return;
      const fields = { tool_name: tool, tool_input: args };
      adviceByCall.set(callID, await ask("PreToolUse", sessionID, fields));
    },

    "tool.execute.after": async ({ tool, sessionID, callID }, result) => {
      let advice = adviceByCall.get(callID);
      adviceByCall.delete(callID);
      if (tool === "bash" && result.metadata?.exit) {
        const response = { output: result.output, exit_code: result.metadata.exit };
        advice = await ask("PostToolUse", sessionID, { tool_name: tool, tool_response: response });
      }
      if (advice) result.output += `\n\n${advice}`;
    },
  };
};
