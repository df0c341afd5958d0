// Pi's start screen names an extension after the folder of its entry file.
export { default } from "../../src/index.ts";
