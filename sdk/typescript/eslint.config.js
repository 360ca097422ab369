// For all of the repository's JavaScript and TypeScript. scripts/lint runs it from the top.
import js from "@eslint/js"
import { defineConfig, globalIgnores } from "eslint/config"
import globals from "globals"
import typescript from "typescript-eslint"

const consoleFiles = "internal/front/server/console/**"

export default defineConfig(
  globalIgnores(["**/dist", "**/.venv", "bin", "sdk/typescript/src/openapi.ts"]),
  js.configs.recommended,
  { ignores: [consoleFiles], languageOptions: { globals: globals.nodeBuiltin } },
  { files: [consoleFiles], languageOptions: { globals: globals.browser } },
  // Cordon fills this in when it installs the plugin.
  { files: ["internal/front/hook/settings/plugin.js"], languageOptions: { globals: { SETTINGS: "readonly" } } },
  { files: ["**/*.d.ts"], extends: [typescript.configs.recommended] },
  {
    files: ["sdk/typescript/src/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { project: true, tsconfigRootDir: import.meta.dirname } },
  },
)
