/**
 * Tells whether another extension's handler ran before ours, which no API does. Pi reads some value and calls the
 * first handler in one go, and awaits each handler. So a getter on that value calls `touch`, and a microtask undoes it.
 */
export class FirstInLine {
	/** To be read before our handler's first `await`. */
	isFirst = false;

	readonly touch = (): void => {
		if (this.isFirst) return;
		this.isFirst = true;
		queueMicrotask(() => {
			this.isFirst = false;
		});
	};
}
