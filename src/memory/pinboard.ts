import { randomUUID } from "node:crypto";
import type { Host } from "../pi/host.ts";
import { FORMAT_VERSION, PIN_MESSAGE, type PinChange } from "../stored.ts";
import { type Pin, pinMessageText, pinsIn } from "./pins.ts";

/** Reads and writes the current branch's pins. */
export class Pinboard {
	private readonly host: Host;
	/** During a run Pi holds a message back until the turn ends. */
	private heldBack: PinChange[] = [];

	constructor(host: Host) {
		this.host = host;
	}

	list(): Pin[] {
		if (this.host.ctx.isIdle()) this.settled();
		return pinsIn(this.host.ctx.sessionManager.getBranch(), this.heldBack);
	}

	pin(text: string): void {
		this.send({ version: FORMAT_VERSION, action: "pin", id: randomUUID(), text });
	}

	unpin(pin: Pin): void {
		this.send({ version: FORMAT_VERSION, action: "unpin", ...pin });
	}

	/** A settled run has delivered everything. */
	settled(): void {
		this.heldBack = [];
	}

	private send(change: PinChange): void {
		const { pi, ctx, file } = this.host;
		if (!ctx.isIdle()) this.heldBack.push(change);
		const message = { customType: PIN_MESSAGE, content: pinMessageText(change), display: true, details: change };
		file.write(() => {
			const leafId = ctx.sessionManager.getLeafId();
			pi.sendMessage(message, { triggerTurn: false });
			// Pi reports a failure here itself, and throws nothing.
			if (ctx.isIdle() && ctx.sessionManager.getLeafId() === leafId) throw new Error("Pi did not store the pin");
			file.repair(leafId);
		});
	}
}
