// Biome on all code, strict tsc on the source.
import { spawnSync } from "node:child_process";

const statuses = ["biome ci --error-on-warnings .", "tsc"].map(
	(command) => spawnSync(`npx --no-install ${command}`, { stdio: "inherit", shell: true }).status,
);
process.exit(statuses.every((status) => status === 0) ? 0 : 1);
