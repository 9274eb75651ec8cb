// The line to the kernel, which answers every request with a frame, in order.

const SILENCE_MS = 4000; // The kernel solves in the background, so an answer takes far less.

class Kernel {
  waiting = []; // Requests that have had no answer yet.
  isSilent = false;
  decoding = Promise.resolve();

  /** `onAnswer` gets a request and its frame. `onChange` is told of a silence too. */
  constructor(model, { onAnswer, onChange }) {
    Object.assign(this, { model, onAnswer, onChange });
    model.on("msg:custom", ({ id }, [png]) => {
      const request = this.waiting.find((each) => each.id === id);
      if (request) this.decoding = this.decoding.then(() => this.receive(request, png));
    });
  }

  /** `extras` stay with the request, and are not sent. */
  send(message, extras = {}) {
    const id = Math.random().toString(36); // Several views may share one model.
    if (!this.waiting.length) this.listen();
    this.waiting.push({ ...message, ...extras, id });
    try {
      this.model.send({ ...message, id });
    } catch {
      this.isSilent = true; // JupyterLab throws once it knows that the kernel is gone.
    }
  }

  async receive(request, png) {
    const picture = png && (await createImageBitmap(new Blob([png], { type: "image/png" })));
    this.waiting = this.waiting.slice(this.waiting.indexOf(request) + 1);
    this.isSilent = false;
    this.listen();
    if (picture) this.onAnswer(request, picture);
    this.onChange();
  }

  listen() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.isSilent = this.waiting.length > 0;
      this.onChange();
    }, SILENCE_MS);
  }
}
