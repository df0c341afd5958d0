// Large parts of the extension are imported on first use, to keep Pi's start short.

let lastImport: Promise<unknown> = Promise.resolve();

/** Pi's loader hands out a module that is still being evaluated, so imports must not overlap. */
export function importInTurn<Module>(load: () => Promise<Module>): Promise<Module> {
	const loaded = lastImport.then(load);
	lastImport = loaded.catch(() => {});
	return loaded;
}

/** Resolves once the imports under way have ended, and whatever awaits them has begun. */
export function importsDone(): Promise<unknown> {
	return lastImport;
}
